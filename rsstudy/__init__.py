"""A reproducible study of fine-grained aircraft and ship classification in overhead images."""
