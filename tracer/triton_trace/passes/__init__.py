"""Runs a Triton pipeline pass by pass, in the job or in the replay process. Standard library only."""
