from tests.backends.running import BACKEND

# tests/ops and tests/layers do the same on TensorFlow, and more.
ON_THE_OTHERS = ["test_layers.py", "test_table.py"]

collect_ignore = ON_THE_OTHERS if BACKEND == "tensorflow" else ["test_other_runs.py"]
