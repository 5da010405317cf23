"""CEL expressions: compiling them, and evaluating them within a budget."""
