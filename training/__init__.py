"""Training, evaluating and running agents. The commands and the experiments call these functions."""
