"""The experiments of the papers: the agents to train and evaluate, and the tables and figures to report."""
