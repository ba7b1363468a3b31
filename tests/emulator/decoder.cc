// Turns the text of one kernel into a Kernel.

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tests/emulator/fault.h"
#include "tests/emulator/module.h"
#include "tests/emulator/opcodes.h"

namespace samebits::emulator {
namespace {

constexpr int kMaxCallDepth = 32;
constexpr std::string_view kReturnLabel = "<return>";

// What a name stands for.
struct Symbol {
  Operand operand = kSink;
  bool narrow = false;            // A register of under 64 bits.
  Space space = Space::kGeneric;  // A variable's space. Its operand is its address.
};

using Names = std::unordered_map<std::string, Symbol>;

// One function as it is decoded: the kernel, or a callee at one call site.
struct Frame {
  Reader reader;
  std::vector<Names> scopes = std::vector<Names>(1);
  std::map<std::string_view, uint32_t> labels = {};
  std::map<std::string_view, std::vector<std::string_view>> target_lists = {};
  std::vector<std::pair<size_t, std::string_view>> branches = {};
};

class Decoder {
 public:
  explicit Decoder(const Module& module) : module_(module) {
    for (Operand i = 0; i < kSink; ++i) globals_[std::string(kSpecialRegisters[i])] = {i, true};
    globals_["_"] = {kSink};
    kernel_.path = module.path();
  }

  Kernel decode(std::string_view name) && {
    Frame frame{module_.function(name)};
    Reader& reader = frame.reader;
    reader.take();
    for (const Variable& parameter : formal_list(reader)) declare(frame.scopes[0], parameter);
    while (reader.peek() != "{") launch_bound(reader);
    body(frame);
    kernel_.code.push_back({find_opcode("exit")});
    return std::move(kernel_);
  }

 private:
  static std::vector<Variable> formal_list(Reader& reader) {
    std::vector<Variable> formals;
    if (!reader.take_if("(")) return formals;
    for (; !reader.take_if(")"); reader.take_if(",")) {
      reader.expect(".param");
      formals.push_back(reader.take_variable(Space::kParam));
    }
    return formals;
  }

  void launch_bound(Reader& reader) {
    const std::string_view directive = reader.take();
    if (directive != ".maxntid" && directive != ".minnctapersm" && directive != ".maxnreg") {
      fail("unknown directive ", directive);
    }
    uint64_t product = reader.take_number();
    while (reader.take_if(",")) product *= reader.take_number();
    if (directive == ".maxntid") kernel_.max_threads = product;
  }

  Operand constant(uint64_t value) {
    const auto [at, added] = constants_.try_emplace(value, kernel_.constants.size());
    if (added) kernel_.constants.emplace_back().fill(value);
    return ~static_cast<Operand>(at->second);
  }

  Symbol declare(Names& names, const Variable& variable) {
    std::vector<Variable>& all = kernel_.variables;
    // Every `extern __shared__` array is the same memory.
    const size_t index =
        std::find_if(all.begin(), all.end(),
                     [&](const Variable& v) { return v.dynamic && variable.dynamic; }) -
        all.begin();
    if (index == all.size()) all.push_back(variable);
    if (all[index].address(index) >> 32 != 0) fail("too many variables to emulate");
    return names[std::string(variable.name)] = {constant(all[index].address(index)), false,
                                                variable.space};
  }

  // .reg .b32 %r<9>; or .reg .b32 a, b;
  void declare_registers(Frame& frame) {
    Reader& reader = frame.reader;
    const bool narrow = !reader.take().ends_with("64");
    do {
      const std::string name(reader.take());
      const bool numbered = reader.take_if("<");
      const uint64_t count = numbered ? reader.take_number() : 1;
      if (numbered) reader.expect(">");
      for (uint64_t i = 0; i < count; ++i) {
        frame.scopes.back()[numbered ? name + std::to_string(i) : name] = {kernel_.registers++,
                                                                           narrow};
      }
    } while (reader.take_if(","));
  }

  Symbol symbol(Frame& frame) {
    if (frame.reader.at_number()) return {constant(frame.reader.take_number())};
    const std::string name(frame.reader.take());
    for (auto scope = frame.scopes.rbegin(); scope != frame.scopes.rend(); ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    if (const auto found = globals_.find(name); found != globals_.end()) return found->second;
    return declare(globals_, module_.variable(name));
  }

  void body(Frame& frame) {
    frame.reader.expect("{");
    frame.scopes.emplace_back();
    while (frame.scopes.size() > 1) {
      const Reader start = frame.reader;
      try {
        statement(frame);
      } catch (const Fault& fault) {
        fail(fault.what(), "\n  at ", kernel_.path, ":", start.line(), ": ", start.line_text());
      }
    }
    frame.labels[kReturnLabel] = kernel_.code.size();
    for (const auto& [index, target] : frame.branches) {
      const auto list = frame.target_lists.find(target);
      for (const auto label :
           list == frame.target_lists.end() ? std::vector{target} : list->second) {
        if (!frame.labels.contains(label)) fail("unknown label ", label);
        kernel_.code[index].targets.push_back(frame.labels[label]);
      }
    }
  }

  void statement(Frame& frame) {
    Reader& reader = frame.reader;
    if (reader.take_if("{")) {
      frame.scopes.emplace_back();
    } else if (reader.take_if("}")) {
      frame.scopes.pop_back();
    } else if (reader.peek().starts_with('.')) {
      directive(frame);
      reader.expect(";");
    } else if (Reader ahead = reader; ahead.take(), ahead.peek() == ":") {
      label(frame);
    } else {
      instruction(frame);
      reader.expect(";");
    }
  }

  void directive(Frame& frame) {
    const std::string_view name = frame.reader.take();
    if (name == ".reg") {
      declare_registers(frame);
    } else if (name == ".shared") {
      declare(frame.scopes.back(), frame.reader.take_variable(Space::kShared));
    } else if (name == ".local" || name == ".param") {
      // The arguments and results of a call pass through local memory.
      declare(frame.scopes.back(), frame.reader.take_variable(Space::kLocal));
    } else if (name == ".pragma") {
      frame.reader.take();
    } else {
      fail("unknown directive ", name);
    }
  }

  void label(Frame& frame) const {
    Reader& reader = frame.reader;
    const std::string_view name = reader.take();
    reader.expect(":");
    if (!frame.labels.emplace(name, kernel_.code.size()).second) fail("repeated label ", name);
    if (!reader.take_if(".branchtargets")) return;
    do {
      frame.target_lists[name].push_back(reader.take());
    } while (reader.take_if(","));
    reader.expect(";");
  }

  void instruction(Frame& frame) {
    Reader& reader = frame.reader;
    Instruction in;
    in.line = reader.line();
    in.text = reader.line_text();
    if (reader.take_if("@")) {
      in.guard_negated = reader.take_if("!");
      in.guard = symbol(frame).operand;
    }
    const std::string spelling(reader.take());
    if (spelling == "call.uni" && in.guard == kSink) return inline_call(frame);

    static_cast<Opcode&>(in) = find_opcode(spelling == "ret" ? "bra" : spelling);
    if (in.flow == Flow::kBranch) {
      in.operand[0] = kSink;
      if (spelling == "brx.idx") {
        in.operand[0] = symbol(frame).operand;
        reader.expect(",");
      }
      frame.branches.emplace_back(kernel_.code.size(),
                                  spelling == "ret" ? kReturnLabel : reader.take());
    } else {
      operands(frame, spelling, in);
    }
    kernel_.code.push_back(std::move(in));
  }

  void operands(Frame& frame, const std::string& spelling, Instruction& in) {
    Reader& reader = frame.reader;
    std::vector<Operand> found;
    for (; reader.peek() != ";"; reader.take_if(",")) {
      if (reader.take_if("[")) {
        found.push_back(address(frame, in));
      } else if (reader.take_if("{")) {
        if (spelling.starts_with("mov.")) {
          static_cast<Opcode&>(in) = find_opcode(spelling + (found.empty() ? ".unpack" : ".pack"));
        }
        for (; !reader.take_if("}"); reader.take_if(",")) found.push_back(symbol(frame).operand);
      } else {
        found.push_back(symbol(frame).operand);
        if (found.size() == 1 && spelling.starts_with("shfl.")) {
          found.push_back(reader.take_if("|") ? symbol(frame).operand : kSink);
        }
      }
    }
    if (std::cmp_not_equal(found.size(), in.operands)) {
      fail("unknown form of ", spelling, ": ", found.size(), " operands");
    }
    std::copy(found.begin(), found.end(), in.operand.begin());
  }

  Operand address(Frame& frame, Instruction& in) {
    const Symbol base = symbol(frame);
    if (base.narrow) in.address_mask = 0xffff'ffff;
    if (in.space == Space::kParam && base.space == Space::kLocal) in.space = Space::kLocal;
    if (frame.reader.take_if("+")) in.offset = static_cast<int64_t>(frame.reader.take_number());
    frame.reader.expect("]");
    return base.operand;
  }

  std::vector<Symbol> actual_list(Frame& frame) {
    std::vector<Symbol> actuals;
    if (!frame.reader.take_if("(")) return actuals;
    for (; !frame.reader.take_if(")"); frame.reader.take_if(",")) actuals.push_back(symbol(frame));
    return actuals;
  }

  // call.uni (result), name, (arguments);
  void inline_call(Frame& caller) {
    if (++call_depth_ > kMaxCallDepth) fail("recursion is not emulated");
    const std::vector<Symbol> results = actual_list(caller);
    caller.reader.take_if(",");
    Frame callee{module_.function(caller.reader.take())};
    caller.reader.take_if(",");
    const auto bind = [&](const std::vector<Symbol>& actuals) {
      const std::vector<Variable> formals = formal_list(callee.reader);
      if (formals.size() != actuals.size()) fail("the call does not match its function");
      for (size_t i = 0; i < formals.size(); ++i) {
        callee.scopes[0][std::string(formals[i].name)] = actuals[i];
      }
    };
    bind(results);
    callee.reader.take();
    bind(actual_list(caller));
    body(callee);
    --call_depth_;
  }

  const Module& module_;
  Kernel kernel_;
  Names globals_;
  std::unordered_map<uint64_t, size_t> constants_;
  int call_depth_ = 0;
};

}  // namespace

Kernel decode(const Module& module, std::string_view name) { return Decoder(module).decode(name); }

}  // namespace samebits::emulator
