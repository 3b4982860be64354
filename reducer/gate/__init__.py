"""What `reduce triage` decides by: figures by function, their limits, and what a run did not see."""
