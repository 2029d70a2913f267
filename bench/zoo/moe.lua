-- A mixture of experts with top-k routing, in three forms that give the same result.
local mf = require "moonfuse"
local nn = require "moonfuse.nn"

local option = mf.options {
  form = { "dense", "gather", "capacity" },
  width = 128,
  inner = 256,
  experts = 16,
  top = 2,
  capacity = 192,
}
local rows = mf.count("rows", 1024)

local x = nn.linear("embed", option.width)(mf.input("x", { rows, option.width }))
local up = mf.parameter("up", { option.experts, option.width, option.inner })
local down = mf.parameter("down", { option.experts, option.inner, option.width })
local scores, expert = nn.linear("router", option.experts)(x):topk(option.top) -- [rows, top]

-- Each gives the chosen experts' outputs, [rows, top, width].
local forms = {}

-- Every expert sees every token.
function forms.dense()
  return mf.einsum("nef,efd->ned", mf.einsum("nd,edf->nef", x, up):gelu(), down):gather(1, expert)
end

-- Each token gathers its experts' weights.
function forms.gather()
  local hidden = mf.einsum("nd,nkdf->nkf", x, up:gather(0, expert)):gelu()
  return mf.einsum("nkf,nkfd->nkd", hidden, down:gather(0, expert))
end

-- Tokens are dealt into a fixed number of slots for each expert, as in GShard, and any overflow is dropped.
function forms.capacity()
  local slots = option.capacity
  local place = nn.one_hot(expert, option.experts):sum(1):cumsum(0):gather(1, expert) - 1
  local slot, kept = expert * slots + place:minimum(slots - 1), place:lt(slots):unsqueeze(-1)
  local dealt = (x:unsqueeze(1) * kept):scatter_add(0, slot, option.experts * slots):reshape(option.experts, slots, -1)
  return dealt:matmul(up):gelu():matmul(down):flatten(0, 1):gather(0, slot) * kept
end

local out = (forms[option.form]() * scores:softmax(-1):unsqueeze(-1)):sum(1)

return mf.model { outputs = { out = out }, loss = nn.mse_loss(out, mf.input("target", out.shape)) }
