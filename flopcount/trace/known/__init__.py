"""What is known before a program runs: a loop's trips, a branch's choice, a mask.

It is read with NumPy, one element at a time and for all the runs of a body at once. So nothing is
compiled, and a mask of any size costs the same.
"""
