"""Where the stages meet: a module for each thing that a user can ask for, and what they share.

`survey` decides which files need work, `batch` runs it on `workers` and saves the results, and
`examine` turns one image into its record.
"""
