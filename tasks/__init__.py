"""Tasks: the layouts, rules, observations and missions on which agents are trained, as Gymnasium envs."""
