"""Trainers' options that several formats share, such as a file and a command line."""
