"""Random programs, run on mxlite and on a model of it in NumPy: `python -m tests.fuzz.programs --count N --seed S`.

A program is a list of lines of Python, whose arrays are named x0, x1 and so on. `writer` makes one from a seed, out of
the expressions in `calls`, and `region_writer` one whose calls wait and fuse, out of `phrases`. `runtime` and `model`
give its other names their two meanings, and `checking` compares.
"""
