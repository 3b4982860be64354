"""Between the passes and the search: weighed edits, guesses at the knob, and the text that is handed over."""
