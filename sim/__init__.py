"""The golden model, the compiled simulator, and the prices that turn counts into energy."""
