"""The files that the transforms pass to each other, in the work folder of a run.

Records are written to spill files there, and only references to them go through Beam's shuffle.
Nothing in this package imports Beam.
"""
