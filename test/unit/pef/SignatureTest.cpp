// The verifier of an imported model's signature, row spaces and ports.
#include "ExpectError.h"
#include "ModuleProgram.h"

namespace kiln {

#define EXPECT_MODULE_REFUSED(edit, text)                                                          \
  EXPECT_BAD_INPUT(pef::ProgramT p = moduleProgram();                                              \
                   [[maybe_unused]] pef::SignatureT &s = *p.model->signature;                      \
                   [[maybe_unused]] pef::EntryPointT &e = *p.entry_points[0]; edit;                \
                   pef::verifyProgram(p, "it"), text)

TEST(SignatureVerifier, ChecksOperands) {
  EXPECT_NO_THROW(pef::verifyProgram(moduleProgram(), "it"));
  EXPECT_MODULE_REFUSED(p.required_features.clear(), "whether it was imported");
  EXPECT_MODULE_REFUSED(p.model->max_seq_length = 0, "impossible lengths");
  EXPECT_MODULE_REFUSED(s.excluded_lengths = {1}, "impossible lengths");
  EXPECT_MODULE_REFUSED(s.inputs[1]->name = "ids", "two tensors of one name");
  EXPECT_MODULE_REFUSED(s.mask = 2, "impossible mask");
  EXPECT_MODULE_REFUSED(s.real_value = 2, "impossible mask");
  EXPECT_MODULE_REFUSED(s.inputs[1]->axes.push_back(staticAxis(1, 2)), "impossible mask");
  EXPECT_MODULE_REFUSED(s.inputs[0]->type = pef::OperandType(3), "impossible type or shape");
  EXPECT_MODULE_REFUSED(s.inputs[0]->rank = 1, "impossible type or shape");
  EXPECT_MODULE_REFUSED(s.inputs[0]->axes[0] = batchAxis(0), "impossible type or shape");
  EXPECT_MODULE_REFUSED(s.inputs[0]->axes[0] = lengthAxis(0, 0, 0), "impossible type or shape");
  EXPECT_MODULE_REFUSED(s.inputs[0]->axes.resize(4, staticAxis(1, 1 << 20)), "impossible type");
  EXPECT_MODULE_REFUSED(s.outputs[0]->axes[0] = staticAxis(0, 1), "whether there is a batch");
  EXPECT_MODULE_REFUSED(p.model->labels = {"a"}, "a task that the model lacks");
}

TEST(SignatureVerifier, ChecksSpacesAndPorts) {
  EXPECT_MODULE_REFUSED(*p.spaces[2]->per_sequence = pef::SequenceRows(), "impossible formula");
  EXPECT_MODULE_REFUSED(p.spaces[2]->parent = 0, "impossible formula");
  EXPECT_MODULE_REFUSED(e.inputs[1]->counted_space = 3, "describes no row space");
  EXPECT_MODULE_REFUSED(p.spaces[2]->per_sequence.reset(), "describes no row space");
  EXPECT_MODULE_REFUSED(p.buffers[1]->type = pef::ElementType::F32, "describes no row space");
  EXPECT_MODULE_REFUSED(e.inputs[0]->operand = 2, "belongs to no tensor");
  EXPECT_MODULE_REFUSED(p.buffers[0]->type = pef::ElementType::I8, "wrong type or direction");
  EXPECT_MODULE_REFUSED(append(e.inputs) = *e.inputs[0], "repeated");
  EXPECT_MODULE_REFUSED(e.inputs[0]->role = pef::PortRole::OutputGradient, "does not suit it");
  EXPECT_MODULE_REFUSED(e.outputs.clear(), "lacks an output");
  EXPECT_MODULE_REFUSED(e.first_backward_launch = 1, "backward pass out of place");
  EXPECT_MODULE_REFUSED(e.role = pef::EntryRole::Autograd, "does not suit the rest");
}

} // namespace kiln
