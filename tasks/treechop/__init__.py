"""The `treechop` task: collect wood from pixel observations."""
