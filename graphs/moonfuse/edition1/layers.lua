-- In edition 1 a layer was a plain table. Declaring its parameters wrote over whatever had been assigned, so an early
-- assignment tied nothing, while a later one held from then on. An embedding never read its field, and an encoder
-- was a function.
local layer = require "moonfuse.layer"
local signature = require "moonfuse.signature"

---@param plan mf.LayerPlan
function layer.new(plan) ---@diagnostic disable-line: duplicate-set-field
  local weights, is_declared = {}, false
  local function declare(widths)
    for _, slot in ipairs(plan.slots) do
      if not slot.is_absent then
        weights[slot.key] = layer.declare(plan, slot, widths)
      end
    end
    is_declared = true
  end

  local call = signature.define(plan.what, plan.call, function(...)
    if not is_declared then
      local widths = {}
      for at, name in ipairs(plan.measures) do
        layer.learn(plan, widths, name, select(at, ...):size(-1))
      end
      declare(widths)
    end
    return plan.apply(weights, ...)
  end)

  if plan.what == "lstm" or plan.what == "gru" then
    return call
  elseif plan.inputs or plan.what == "embedding" then
    declare { inputs = plan.inputs, inputs_per_group = plan.inputs }
  end
  return setmetatable(plan.what == "embedding" and { weight = weights.weight } or weights, {
    __call = function(_, ...)
      return call(...)
    end,
  })
end
