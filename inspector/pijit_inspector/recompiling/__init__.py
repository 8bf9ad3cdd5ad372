"""What needs the compiler again: snapshots, reproducers and what-if. It is loaded on demand."""
