// Runs a job through the exported core in Verilator, and prints cycles and seconds.
// Usage: core A_BEATS B_BEATS C_BEATS, each a file of beats as bench/verilator.py packs them.
#include "peer.h"

template <class... Ports>
static void offer(const char*& beat, Ports&... ports) {
  ((std::memcpy(&ports, beat, sizeof ports), beat += sizeof ports), ...);
}

int main(int, char** argv) {
  const std::string a = load(argv[1]), b = load(argv[2]), expected = load(argv[3]);
  const char *next_a = a.data(), *next_b = b.data();
  std::string c;
  c.reserve(expected.size());
  Vtop top;
  top.m_axis_c_tready = 1;
  long cycles = 0;
  const auto start = now();
  for (; c.size() < expected.size(); cycles++) {
    if (!top.s_axis_a_tvalid && next_a < a.data() + a.size()) {
      offer(next_a, top.s_axis_a_tdata, top.s_axis_a_tkeep, top.s_axis_a_tlast);
#ifdef HAS_TUSER
      offer(next_a, top.s_axis_a_tuser);
#endif
      top.s_axis_a_tvalid = 1;
    }
    if (!top.s_axis_b_tvalid && next_b < b.data() + b.size()) {
      offer(next_b, top.s_axis_b_tdata, top.s_axis_b_tkeep);
      top.s_axis_b_tvalid = 1;
    }
    top.clk = 0;
    top.eval();
    const bool took_a = top.s_axis_a_tready, took_b = top.s_axis_b_tready;
    if (top.m_axis_c_tvalid)
      c.append(reinterpret_cast<const char*>(&top.m_axis_c_tdata), sizeof top.m_axis_c_tdata);
    top.clk = 1;
    top.eval();
    if (took_a) top.s_axis_a_tvalid = 0;
    if (took_b) top.s_axis_b_tvalid = 0;
  }
  report(cycles, start);
  return c != expected;
}
