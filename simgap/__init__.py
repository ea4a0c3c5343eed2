"""simgap: how far to trust simulated users on τ-bench, for whom, and why not."""

from simgap.offline import stay_offline

# Every other package of the project imports this one, so this runs before any dependency loads.
stay_offline()
