"""The last step of a build: account for every row, and replace the dataset with the new one.

Start at publish.py. guards.py has the checks that can stop it, and refusals.py their messages.
"""
