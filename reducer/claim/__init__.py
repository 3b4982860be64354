"""What every candidate must show, and the one function that judges it. Nothing here runs a trial."""
