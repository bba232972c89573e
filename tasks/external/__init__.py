"""Tasks whose envs come from other packages: Gymnasium envs, MineRL envs and Super Mario Bros."""
