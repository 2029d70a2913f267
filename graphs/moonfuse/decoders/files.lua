-- What the configuration and the weights of a pretrained language model mean.
local families = require "moonfuse.decoders.families"
local model_files = require "moonfuse.model_files"
local text = require "moonfuse.text"
local tokenizer_files = require "moonfuse.tokenizers.files"

-- The settings that would make any family's weights mean something else, and the values that do not.
local IMPLEMENTED = { pruned_heads = { {} }, quantization_config = { {} }, auto_map = { {} } }

---@class mf.Decoding
---@field name string
---@field options table<string, any>
---@field tokenizer mf.Tokenizer
---@field start integer the token that stands for an empty prompt
---@field ends integer[] those that end a text

---@param config mf.Section
---@param key string
---@param rows integer
---@return integer[]
local function token_ids(config, key, rows)
  local given = config.fields[key]
  local ids = type(given) == "table" and given or { given }
  for _, id in ipairs(ids) do
    if math.type(id) ~= "integer" or id < 0 or id >= rows then
      text.fail(config.where, ("its %s must be among its %d tokens"):format(key, rows))
    end
  end
  return ids
end

---@param kind string
---@param name string
---@param read mf.ReadFile
---@return mf.Decoding
local function open(kind, name, read)
  local family, file, why_unknown = families[kind], read "config.json"
  local config = model_files.parse(file)
    or text.fail(
      name,
      why_unknown or "it has no config.json, so it is not a pretrained model; a model folder goes to --init"
    )
  if config.fields.model_type ~= kind then
    local cause = "this is a %.99s model, and the graph is for %s: give one such as %s"
    text.fail(name, cause:format(text.to_json(config.fields.model_type or "unknown"), kind, family.example))
  end
  model_files.require_implemented(config, IMPLEMENTED)
  model_files.require_implemented(config, family.implemented)
  local options = {}
  for option, size in pairs(family.sizes) do
    options[option] = model_files.size(config, size[1], size[2])
  end
  family.configure(options, config)
  local model = { config = config, rows = options.vocab, class = "GPT2Tokenizer", generates = true }
  local ends = token_ids(config, "eos_token_id", options.vocab)
  local start = token_ids(config, "bos_token_id", options.vocab)[1] or ends[1] or 0
  return {
    name = name,
    options = options,
    tokenizer = tokenizer_files.read(name, read, model),
    start = start,
    ends = ends,
  }
end

---Older files hold masks and frequencies that the graph computes.
---@param name string
---@return boolean
local function is_constant(name)
  return (name:find "%.attn%.bias$" or name:find "%.attn%.masked_bias$" or name:find "%.inv_freq$") ~= nil
end

---The `pretrained` of a language model.
---@param kind "gpt2"|"llama"
---@return mf.Pretrained
return function(kind)
  local prefix = families[kind].prefix
  return {
    open = function(name, read)
      return open(kind, name, read)
    end,
    rename = function(name)
      local is_whole = name:sub(1, #prefix) == prefix or name == "lm_head.weight"
      return not is_constant(name) and (is_whole and name or prefix .. name) or nil
    end,
    supplies = function(parameter)
      return not parameter:find "%.lora_[AB]%.weight$" -- see lora.lua
    end,
  }
end
