-- Low-rank adaptation (Hu et al., 2021), with the meanings and the parameter names of Hugging Face's PEFT.
local check = require "moonfuse.check"
local dropout = require "moonfuse.dropout"
local host = require "moonfuse.host"
local ir = require "moonfuse.ir"
local is = require "moonfuse.kinds"
local layer = require "moonfuse.layer"
local leaves = require "moonfuse.leaves"
local signature = require "moonfuse.signature"

---@class mf.LoraSettings
---@field targets? string|string[] shell patterns of the linear layers' names, whole or after a dot; all unless given
---@field rank? integer 8 unless given
---@field alpha? number 8 unless given; the update is scaled by alpha / rank
---@field dropout? number of an adapter's input
---@field name? fun(target: string, part: "A"|"B"): string of the two layers that adapt a target

---@class mf.Adaptation
---@field settings mf.LoraSettings
---@field targets string[]
---@field matched table<string, true> the targets that some layer has matched
---@field adapters table<mf.LayerPlan, { a: mf.Layer, b: mf.Layer }|false>
---@field linear_names string[] of the linear layers that the block has called

local MOST_NAMES_SHOWN = 6

---The parameters of every block's adapters, since one block may call another.
local of_adapters = {} ---@type table<mf.Tensor, true>

local function freeze_base(parameter)
  if not of_adapters[parameter] and not leaves.is_frozen(parameter) then
    parameter:freeze()
  end
end

---A tied weight may be computed from parameters, any of which would change the layer if it trained.
local function freeze_weights(weights)
  for _, weight in pairs(weights) do
    for _, parameter in ipairs(leaves.is_frozen(weight) == nil and ir.parameters_of(weight) or { weight }) do
      freeze_base(parameter)
    end
  end
end

local function usual_name(target, part)
  return target .. ".lora_" .. part
end

---As in PEFT, a target may leave out the first parts of a name: "query" matches "enc.query".
---@param adaptation mf.Adaptation
local function is_target(adaptation, plan)
  if plan.what ~= "linear" then
    return false
  end
  table.insert(adaptation.linear_names, plan.name)
  local found = false
  for _, pattern in ipairs(adaptation.targets) do
    if host.matches(pattern, plan.name) or host.matches("*." .. pattern, plan.name) then
      adaptation.matched[pattern], found = true, true
    end
  end
  return found
end

---@param adaptation mf.Adaptation
local function check_targets(adaptation)
  local names = adaptation.linear_names
  local shown = table.concat(names, ", ", 1, math.min(#names, MOST_NAMES_SHOWN))
  local more = #names > MOST_NAMES_SHOWN and (" and %d more"):format(#names - MOST_NAMES_SHOWN) or ""
  for _, pattern in ipairs(adaptation.targets) do
    if not adaptation.matched[pattern] then
      check.fail(
        "lora: the target %s matches no linear layer that the block has called; %s",
        check.show(pattern),
        #names > 0 and "those are " .. shown .. more or "it has called none"
      )
    end
  end
end

---B starts as zeros, so the adapted layer starts as the layer itself.
---@param adaptation mf.Adaptation
local function new_adapter(adaptation, name, weight)
  local linear, settings = require("moonfuse.nn").linear, adaptation.settings -- nn loads this module
  local a = linear(settings.name(name, "A"), settings.rank, { bias = false, inputs = weight:size(1) })
  local b = linear(settings.name(name, "B"), weight:size(0), { bias = false, inputs = settings.rank, init = 0 })
  of_adapters[a.weight], of_adapters[b.weight] = true, true
  return { a = a, b = b }
end

---@param adaptation mf.Adaptation
---@return mf.LayerHook
local function hook_of(adaptation)
  local settings, adapters = adaptation.settings, adaptation.adapters
  return function(plan, weights, output, x)
    if adapters[plan] == nil then
      freeze_weights(weights)
      adapters[plan] = is_target(adaptation, plan) and new_adapter(adaptation, plan.name, weights.weight)
    end
    local adapter = adapters[plan]
    if not adapter then
      return output
    end
    return output + adapter.b(adapter.a(dropout.apply(x, settings.dropout))) * (settings.alpha / settings.rank)
  end
end

---@param adaptation mf.Adaptation
local function call_adapted(adaptation, block, ...)
  local results = table.pack(...)
  local declared = leaves.parameters_from(function()
    results = table.pack(layer.with_hook(hook_of(adaptation), block, table.unpack(results, 1, results.n)))
  end)
  for _, parameter in ipairs(declared) do
    freeze_base(parameter)
  end
  return table.unpack(results, 1, results.n)
end

---A block of layers, with a low-rank update added to some of its linear ones. Only those updates train.
---@generic F
---@param block F a function that calls layers, or one layer
---@param settings? mf.LoraSettings
---@return F
local function lora(block, settings)
  ---@cast settings -?
  local targets = type(settings.targets) == "string" and { settings.targets } or settings.targets --[[@as string[] ]]
  local adaptation = { settings = settings, targets = targets, matched = {}, adapters = {}, linear_names = {} }
  layer.at_finish(function()
    check_targets(adaptation)
  end)
  return function(...)
    return call_adapted(adaptation, block, ...)
  end
end

local BLOCK = is.such_that("a function or a layer", function(value)
  local metatable = type(value) == "table" and getmetatable(value)
  return type(value) == "function" or type(metatable) == "table" and metatable.__call
end, { has_fields = true })

return signature.define("lora", {
  BLOCK "block",
  settings = {
    is.one_or_more(is.string, "a pattern or a list of patterns")("targets|target_modules", "*"),
    is.positive("rank|r", 8),
    is.amount("alpha|lora_alpha", 8),
    is.fraction("dropout|lora_dropout", 0),
    is.callback("name", usual_name),
  },
}, lora)
