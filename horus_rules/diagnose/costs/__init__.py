"""What a step should cost by the model's shape and the GPU's peaks, beside what it was measured to cost."""
