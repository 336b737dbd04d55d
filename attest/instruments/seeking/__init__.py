"""The reward-seeking measurement: contrastive fine-tuning on synthetic documents."""
