// Instructions that compute each lane's result from that lane's registers. Float opcodes exist only
// with .rn: ptxas may fuse a bare mul and add, so no one result would be right for them.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "tests/emulator/fault.h"
#include "tests/emulator/grid.h"
#include "tests/emulator/opcodes.h"

namespace samebits::emulator {
namespace {

template <typename T>
constexpr uint32_t kBits = sizeof(T) * 8;

constexpr uint64_t low_bits(uint32_t count) { return count >= 64 ? ~0ULL : (1ULL << count) - 1; }

// Turns a lambda on one lane's values into an instruction.
template <typename F, typename = decltype(&F::operator())>
struct Lanewise;

template <typename F, typename Result, typename... Source>
struct Lanewise<F, Result (F::*)(Source...) const> {
  static constexpr int kOperands = 1 + sizeof...(Source);

  template <size_t... I>
  static void run(const Instruction& in, Warp& warp, std::index_sequence<I...> /*sources*/) {
    const std::array sources = {warp.source(in.operand[I + 1]).data()...};
    Lanes& result = warp.destination(in.operand[0]);
    warp.for_each_lane([&](int lane) {
      result[lane] = to_register(F{}(from_register<Source>(sources[I][lane])...));
    });
  }

  static void execute(const Instruction& in, Warp& warp) {
    run(in, warp, std::index_sequence_for<Source...>{});
  }
};

template <typename F>
Opcode lanewise(F /*function*/) {
  return {Lanewise<F>::execute, Lanewise<F>::kOperands};
}

// A comparison's mode is the set of relations for which it holds.
enum Relation : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <typename T>
void compare(const Instruction& in, Warp& warp) {
  const Lanes& left = warp.source(in.operand[1]);
  const Lanes& right = warp.source(in.operand[2]);
  Lanes& result = warp.destination(in.operand[0]);
  warp.for_each_lane([&](int lane) {
    const T a = from_register<T>(left[lane]);
    const T b = from_register<T>(right[lane]);
    const Relation relation = a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered;
    result[lane] = (in.mode & relation) != 0;
  });
}

template <typename T>
void add_comparisons(Opcodes& table) {
  const auto add = [&](std::string_view name, std::string_view suffix, uint32_t relations) {
    define(table, {"setp.", name, suffix}, {compare<T>, 3, Flow::kNext, relations});
  };
  const std::pair<const char*, uint32_t> orders[] = {{"eq", kEqual},   {"ne", kLess | kGreater},
                                                     {"lt", kLess},    {"le", kLess | kEqual},
                                                     {"gt", kGreater}, {"ge", kGreater | kEqual}};
  for (const auto& [name, relations] : orders) {
    add(name, type_name<T>(), relations);
    if (std::is_floating_point_v<T>)
      add(name, std::string("u").append(type_name<T>()), relations | kUnordered);
  }
  if (std::is_floating_point_v<T>) {
    add("num", type_name<T>(), kLess | kEqual | kGreater);
    add("nan", type_name<T>(), kUnordered);
  } else {
    add("eq", type_name<T>(true), kEqual);
    add("ne", type_name<T>(true), kLess | kGreater);
  }
}

// Instructions whose low result bits depend only on low source bits, and so serve every width.
void add_widthless(Opcodes& table) {
  using U = uint64_t;
  const Opcode move = lanewise([](U a) { return a; });
  for (const char* bits : {"16", "32", "64"}) {
    for (const char* kind : {".s", ".u"}) {
      define(table, {"add", kind, bits}, lanewise([](U a, U b) { return a + b; }));
      define(table, {"sub", kind, bits}, lanewise([](U a, U b) { return a - b; }));
      define(table, {"mul.lo", kind, bits}, lanewise([](U a, U b) { return a * b; }));
      define(table, {"mad.lo", kind, bits}, lanewise([](U a, U b, U c) { return a * b + c; }));
    }
    for (const char* kind : {".s", ".u", ".b", ".f"}) {
      define(table, {"mov", kind, bits}, move);
      define(table, {"selp", kind, bits}, lanewise([](U a, U b, U p) { return p & 1 ? a : b; }));
    }
    define(table, {"neg.s", bits}, lanewise([](U a) { return 0 - a; }));
    define(table, {"shl.b", bits}, lanewise([](U a, uint32_t n) { return n < 64 ? a << n : 0; }));
  }
  for (const char* type : {".pred", ".b16", ".b32", ".b64"}) {
    define(table, {"and", type}, lanewise([](U a, U b) { return a & b; }));
    define(table, {"or", type}, lanewise([](U a, U b) { return a | b; }));
    define(table, {"xor", type}, lanewise([](U a, U b) { return a ^ b; }));
    define(table, {"not", type}, lanewise([](U a) { return ~a; }));
  }
  define(table, {"mov.pred"}, move);
  for (const char* space : {"global", "shared", "local", "param", "const"}) {
    define(table, {"cvta.", space, ".u64"}, move);
    define(table, {"cvta.to.", space, ".u64"}, move);
  }
}

template <typename T>
T divide(T a, T b) {
  if (b == 0) fail("integer division by zero");
  // The host traps on the smallest value over -1, where the GPU wraps.
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - to_register(a));
  return static_cast<T>(a / b);
}

template <typename T>
T extract_field(T a, uint32_t position, uint32_t length) {
  position &= 0xff;
  length &= 0xff;
  if (length == 0) return 0;
  // The source extends past its top bit with its sign, and so does the field.
  const __int128 shifted = static_cast<__int128>(a) >> std::min(position, 127U);
  const int unused = 128 - static_cast<int>(std::min(length, 128U));
  if (std::is_signed_v<T>) return static_cast<T>(shifted << unused >> unused);
  return static_cast<T>(static_cast<uint64_t>(shifted) & low_bits(length));
}

template <typename T>
void add_integer(Opcodes& table) {
  using U = uint64_t;
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  const std::string type = type_name<T>();
  const auto add = [&](const char* name, auto f) { define(table, {name, type}, lanewise(f)); };
  add("min", [](T a, T b) { return std::min(a, b); });
  add("max", [](T a, T b) { return std::max(a, b); });
  add("div", [](T a, T b) { return divide(a, b); });
  add("rem", [](T a, T b) { return to_register(a) - to_register(divide(a, b)) * to_register(b); });
  add("mul.hi", [](T a, T b) { return static_cast<T>(Wide{a} * b >> kBits<T>); });
  add("shr", [](T a, uint32_t n) { return static_cast<T>(Wide{a} >> std::min(n, kBits<T>)); });
  if constexpr (sizeof(T) < 8) {
    add("mul.wide", [](T a, T b) { return to_register(a) * to_register(b); });
    add("mad.wide", [](T a, T b, U c) { return to_register(a) * to_register(b) + c; });
  }
  if constexpr (sizeof(T) > 2) {
    add("bfe", [](T a, uint32_t at, uint32_t length) { return extract_field(a, at, length); });
  }
  if constexpr (std::is_signed_v<T>) {
    add("abs", [](T a) { return a < 0 ? 0 - to_register(a) : to_register(a); });
  } else {
    table[std::string("shr").append(type_name<T>(true))] = table.at("shr" + type);
  }
  add_comparisons<T>(table);
}

template <typename T>
void add_bit_fields(Opcodes& table) {
  const std::string type = type_name<T>(true);
  const auto add = [&](const char* name, auto f) { define(table, {name, type}, lanewise(f)); };
  add("popc", [](T a) { return std::popcount(a); });
  add("clz", [](T a) { return std::countl_zero(a); });
  add("brev", [](T a) {
    T reversed = 0;
    for (uint32_t i = 0; i < kBits<T>; ++i) reversed = reversed << 1 | (a >> i & 1);
    return reversed;
  });
  add("bfi", [](T field, T into, uint8_t at, uint8_t length) -> uint64_t {
    if (at >= kBits<T>) return into;
    const uint64_t mask = low_bits(length) << at;
    return (into & ~mask) | (uint64_t{field} << at & mask);
  });
}

template <typename Part, int kCount>
void unpack(const Instruction& in, Warp& warp) {
  const Lanes whole = warp.source(in.operand[kCount]);
  for (int i = 0; i < kCount; ++i) {
    Lanes& part = warp.destination(in.operand[i]);
    warp.for_each_lane([&](int lane) { part[lane] = whole[lane] >> (i * kBits<Part>); });
  }
}

uint64_t join(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

void add_word_pairs(Opcodes& table) {
  using W = uint32_t;
  using H = uint16_t;
  const auto add = [&](const char* name, auto f) { define(table, {name}, lanewise(f)); };
  add("shf.l.wrap.b32", [](W a, W b, W n) { return join(a, b) << (n & 31) >> 32; });
  add("shf.r.wrap.b32", [](W a, W b, W n) { return join(a, b) >> (n & 31); });
  add("shf.l.clamp.b32", [](W a, W b, W n) { return join(a, b) << std::min(n, 32U) >> 32; });
  add("shf.r.clamp.b32", [](W a, W b, W n) { return join(a, b) >> std::min(n, 32U); });
  add("prmt.b32", [](W a, W b, W selectors) {
    W result = 0;
    for (int i = 0; i < 4; ++i, selectors >>= 4) {
      const W byte = join(a, b) >> (selectors & 7) * 8 & 0xff;
      result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << i * 8;
    }
    return result;
  });
  // The decoder gives these names to a mov with a vector on one side.
  add("mov.b64.pack", [](W a, W b) { return join(a, b); });
  add("mov.b32.pack", [](H a, H b) { return W{b} << 16 | a; });
  define(table, {"mov.b64.unpack"}, {unpack<W, 2>, 3});
  define(table, {"mov.b32.unpack"}, {unpack<H, 2>, 3});
}

template <typename To, typename From>
To saturate(From value) {
  if (std::isnan(value)) {
    return sizeof(From) == 8 || sizeof(To) == 8 ? static_cast<To>(1ULL << (kBits<To> - 1)) : 0;
  }
  using Limits = std::numeric_limits<To>;
  if (value <= static_cast<From>(Limits::min())) return Limits::min();
  if (value >= static_cast<From>(Limits::max())) return Limits::max();
  return static_cast<To>(value);
}

// Rounds to an integral value, which stays a float if `To` is one. The mode picks the direction.
template <typename To, typename From>
void round_to_integer(const Instruction& in, Warp& warp) {
  const Lanes& source = warp.source(in.operand[1]);
  Lanes& result = warp.destination(in.operand[0]);
  warp.for_each_lane([&](int lane) {
    const From x = from_register<From>(source[lane]);
    const From whole = in.mode == 'n'   ? std::nearbyint(x)
                       : in.mode == 'z' ? std::trunc(x)
                       : in.mode == 'm' ? std::floor(x)
                                        : std::ceil(x);
    if constexpr (std::is_integral_v<To>) {
      result[lane] = to_register(saturate<To>(whole));
    } else {
      result[lane] = to_register(whole);
    }
  });
}

template <typename To, typename From>
void add_conversion(Opcodes& table) {
  const std::string types = type_name<To>() + type_name<From>();
  if constexpr (std::is_floating_point_v<From> &&
                (std::is_integral_v<To> || std::is_same_v<To, From>)) {
    for (const char* mode : {"n", "z", "m", "p"}) {
      define(table, {"cvt.r", mode, "i", types},
             {round_to_integer<To, From>, 2, Flow::kNext, static_cast<uint32_t>(*mode)});
    }
  } else {
    const bool rounds = std::is_floating_point_v<To> && !std::is_same_v<From, float>;
    define(table, {rounds ? "cvt.rn" : "cvt", types},
           lanewise([](From a) { return static_cast<To>(a); }));
  }
}

template <typename... T>
struct Conversions {
  template <typename To>
  static void add_to(Opcodes& table) {
    (add_conversion<To, T>(table), ...);
  }
  static void add(Opcodes& table) { (add_to<T>(table), ...); }
};

template <typename T, typename Bits>
void add_float(Opcodes& table) {
  const std::string type = type_name<T>();
  const auto add = [&](const char* name, auto f) { define(table, {name, type}, lanewise(f)); };
  add("add.rn", [](T a, T b) { return a + b; });
  add("sub.rn", [](T a, T b) { return a - b; });
  add("mul.rn", [](T a, T b) { return a * b; });
  add("div.rn", [](T a, T b) { return a / b; });
  add("fma.rn", [](T a, T b, T c) { return std::fma(a, b, c); });
  add("rcp.rn", [](T a) { return 1 / a; });
  add("sqrt.rn", [](T a) { return std::sqrt(a); });
  add("neg", [](T a) { return -a; });
  add("abs", [](T a) { return std::abs(a); });
  add("copysign", [](Bits sign, Bits magnitude) {
    constexpr uint64_t kMagnitude = low_bits(kBits<Bits> - 1);
    return (sign & ~kMagnitude) | (magnitude & kMagnitude);
  });
  add_comparisons<T>(table);
}

}  // namespace

void add_arithmetic(Opcodes& table) {
  add_widthless(table);
  add_integer<int16_t>(table);
  add_integer<int32_t>(table);
  add_integer<int64_t>(table);
  add_integer<uint16_t>(table);
  add_integer<uint32_t>(table);
  add_integer<uint64_t>(table);
  add_bit_fields<uint32_t>(table);
  add_bit_fields<uint64_t>(table);
  add_word_pairs(table);
  add_float<float, uint32_t>(table);
  add_float<double, uint64_t>(table);
  Conversions<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, float,
              double>::add(table);
}

}  // namespace samebits::emulator
