"""Training on a Dask cluster, with the table in partitions, as PyTorch-BigGraph does.

A run is a series of rounds. Each round is one Dask graph that starts from the table's files in a shared folder and ends
by writing new ones. So what Dask must compute again when it loses a worker never reaches back past the round's start,
and the folder is always a checkpoint.

Only `sizing` may be imported without Dask.
"""
