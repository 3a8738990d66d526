"""Linear-chain conditional random fields: likelihoods, gradients, best paths and their confidence."""
