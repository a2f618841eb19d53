"""What scenes and their readings are like: priors, their solvers, the evidence and the noise."""
