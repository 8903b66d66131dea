// Clocks the textbook array on random operands, and prints cycles and seconds.
// Usage: textbook CYCLES
#include <cstdlib>
#include <vector>

#include "peer.h"

int main(int, char** argv) {
  const long cycles = std::atol(argv[1]), tile = 512;
  Vtop top;
  std::vector<unsigned char> operands((tile + 1) * sizeof top.a);
  for (auto& byte : operands) byte = std::rand();
  const auto start = now();
  for (long cycle = 0; cycle < cycles; cycle++) {
    const long step = cycle % tile;
    std::memcpy(&top.a, &operands[step * sizeof top.a], sizeof top.a);
    std::memcpy(&top.b, &operands[(step + 1) * sizeof top.b], sizeof top.b);
    top.clear = step == 0;
    top.drain = step >= tile - static_cast<long>(sizeof top.a);
    top.clk = 0;
    top.eval();
    top.clk = 1;
    top.eval();
  }
  report(cycles, start);
}
