"""One file per thing that the tool does. The command line and the Python API both call these."""
