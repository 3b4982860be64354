"""Where a program's cost lies, line by line, and what it should be.

While the program runs, `specimens` keeps each computation with its arguments. Once it has ended, `investigation`
studies the costly ones alone. All that the tool learns is in the types of `messages`.
"""
