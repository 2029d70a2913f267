-- Encoders that read a long text in windows.
local bert = require "moonfuse.bert"
local mf = require "moonfuse"
local t = require "harness"

local WINDOW = 3
local defaults = bert.options { vocab = 9, hidden = 4, heads = 2, inner = 5, layers = 2, positions = WINDOW }

-- Two of the texts share a window, in different places and beside different ones. The third is that window alone.
local function check_windows(model_type)
  local own = { model_type = model_type, local_attention = 2, hidden_dropout = 0, attention_dropout = 0 }
  local batch = t.count(3)
  local tokens = t.ragged(batch, { 5, 7, 3 })
  local ids = t.indices({ { 1, 2, 3, 4, 5 }, { 6, 7, 8, 1, 2, 3, 4 }, { 1, 2, 3 } }, { batch, tokens })
  local places = t.indices({ { 0, 1, 2 }, { 3, 4, 5 }, { 0, 1, 2 } }, { batch, WINDOW })
  local states, attentions =
    bert.layers(ids, nil, setmetatable(own, { __index = defaults }), { window = WINDOW, attention_from = places })
  local function spread(x)
    return (x:max(batch) - x:min(batch)):max()
  end
  local weights = attentions[2]:permute(0, 3, 1, 2):gather(tokens, places) -- [batch, key, head, query]
  t.expect(spread(states[3]:gather(tokens, places)), 0, 1e-5)
  t.expect(spread(weights), 0, 1e-6)
  t.expect(weights:sum(1), t.list(18, 1))
  t.expect(states[3]:std(tokens):min():gt(1e-3), 1)
  t.backward(states[3]:square() * mf.iota(4))
end

for _, model_type in ipairs { "bert", "modernbert" } do
  t.case(model_type .. " reads each window as a text of its own", function()
    check_windows(model_type)
  end)
end

return t.model()
