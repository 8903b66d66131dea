// What the harnesses around Verilator's models share.
#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

#include "Vtop.h"

inline std::string load(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline auto now() { return std::chrono::steady_clock::now(); }

inline void report(long cycles, decltype(now()) start) {
  std::printf("%ld %f\n", cycles, std::chrono::duration<double>(now() - start).count());
}
