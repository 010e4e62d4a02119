"""The example models of `kaireon demo`, and their simulated traffic."""
