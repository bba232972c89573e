"""The dojo network: a hierarchical agent in which a meta module selects among pretrained skills."""
