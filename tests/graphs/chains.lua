-- Chains of separate products, most of which have a cheaper order than the one written.
local mf = require "moonfuse"

local batch = mf.count("batch", 40)
local length = mf.ragged("length", batch, 30)
local x, words = mf.input("x", { batch, 9 }), mf.input("words", { batch, length, 9 })

local made = 0
local function weight(...)
  made = made + 1
  return mf.parameter("w" .. made, { ... }, mf.normal(0, 0.3))
end

local shared = x:matmul(weight(9, 33))
local across = mf.einsum("bti,btj->ij", words, words:sin())
local outputs = {
  plain = x:matmul(weight(9, 33)):matmul(weight(33, 21)):matmul(weight(21, 2)),
  ragged = words:matmul(weight(9, 33)):matmul(weight(33, 2)),
  turned = mf.einsum("ji,bi->jb", weight(2, 33), mf.einsum("bj,ij->bi", x, weight(33, 9))),
  pairs = mf.einsum("bst,btk->bsk", mf.einsum("bsi,bti->bst", words, words:cos()), words:tanh()),
  two_parents = mf.einsum("bti,ij->btj", words, across),
  shared = shared:matmul(weight(33, 9)) + shared:sum(-1):unsqueeze(-1),
}
local loss = 0
for _, name in ipairs { "plain", "ragged", "turned", "pairs", "two_parents", "shared" } do
  loss = loss + outputs[name]:square():mean()
end
return mf.model { outputs = outputs, loss = loss }
