"""What every op and every framework shares. It imports no framework, and names no op."""
