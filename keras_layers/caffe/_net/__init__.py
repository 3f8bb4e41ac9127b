"""What follows from a net's text alone: its graph, inputs, weights and names."""
