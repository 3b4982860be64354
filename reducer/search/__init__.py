"""Delta debugging: one loop, the spaces that it searches, and the trail of steps that it leaves."""
