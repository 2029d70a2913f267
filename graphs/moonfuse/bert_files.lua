-- What the files of a pretrained BERT mean.
local text = require "moonfuse.text"
local wordpiece = require "moonfuse.wordpiece"

-- The options that config.json sets, and its keys for them.
local SIZES = {
  vocab = "vocab_size",
  hidden = "hidden_size",
  heads = "num_attention_heads",
  inner = "intermediate_size",
  positions = "max_position_embeddings",
  segments = "type_vocab_size",
  layers = "num_hidden_layers",
}
local RATES = {
  norm_eps = "layer_norm_eps",
  hidden_dropout = "hidden_dropout_prob",
  attention_dropout = "attention_probs_dropout_prob",
}

---@class mf.Encoding
---@field name string
---@field options table<string, number>
---@field tokenizer mf.WordPiece

---@param file? mf.TextFile
---@return table?
local function object_in(file)
  if not file then
    return nil
  end
  local value, problem, line = text.from_json(file.text)
  if not value then
    text.fail(file.name .. ":" .. line, "bad JSON: " .. problem)
  end
  return value
end

---The first models have no `model_type`.
---@param name string
---@param config table
local function check_kind(name, config)
  local advice = "give a BERT, such as google-bert/bert-base-uncased"
  if (config.model_type or "bert") ~= "bert" then
    text.fail(name, ("this is a %s model: %s"):format(text.to_json(config.model_type), advice))
  end
  for key, usual in pairs { hidden_act = "gelu", position_embedding_type = "absolute", is_decoder = false } do
    if config[key] ~= nil and config[key] ~= usual then
      text.fail(name, ("its %s is %s, and only %s is built: %s"):format(key, text.to_json(config[key]), usual, advice))
    end
  end
end

---@param name string
---@param config table
---@return table<string, number>
local function options_of(name, config)
  local options = {}
  for option, key in pairs(SIZES) do
    options[option] = math.type(config[key]) == "integer" and config[key] > 0 and config[key] or nil
    if not options[option] then
      text.fail(name, ("its config.json has no size %s, so it is not a BERT"):format(key))
    end
  end
  for option, key in pairs(RATES) do
    options[option] = type(config[key]) == "number" and config[key] + 0.0 or nil
  end
  return options
end

---With no word on it, a vocabulary that has capitals is for cased text.
---@param pieces string[]
---@param config table
---@return mf.WordPiece
local function tokenizer_of(pieces, config)
  local lower_case = config.do_lower_case
  if lower_case == nil then
    lower_case = not wordpiece.has_capitals(pieces)
  end
  return {
    pieces = pieces,
    lower_case = lower_case,
    strip_accents = config.strip_accents or config.strip_accents == nil and lower_case,
    split_chinese = config.tokenize_chinese_chars ~= false,
  }
end

---@param name string
---@param read fun(file: string): mf.TextFile?
---@return mf.Encoding
local function open(name, read)
  local config = object_in(read "config.json")
    or text.fail(name, "it has no config.json, so it is not a pretrained model")
  check_kind(name, config)
  local options, listing, pieces = options_of(name, config), read "vocab.txt", {}
  for piece in (listing and listing.text or ""):gmatch "(.-)\n" do
    pieces[#pieces + 1] = piece
  end
  if #pieces == 0 then
    text.fail(name, "its vocab.txt is missing or empty; with transformers, a tokenizer's save_vocabulary writes one")
  elseif #pieces > options.vocab then
    text.fail(name, ("its vocab.txt lists %d pieces, and its table has only %d rows"):format(#pieces, options.vocab))
  elseif #pieces < 0.9 * options.vocab then -- some tables have a few spare rows
    text.note(name, "its vocab.txt may be another model's", ("%d pieces for %d rows"):format(#pieces, options.vocab))
  end
  return {
    name = name,
    options = options,
    tokenizer = tokenizer_of(pieces, object_in(read "tokenizer_config.json") or {}),
  }
end

---Older files call a norm's parameters gamma and beta, and those of the bare encoder have no prefix.
---@param name string
---@return string
local function rename(name)
  name = name:gsub("LayerNorm%.gamma$", "LayerNorm.weight"):gsub("LayerNorm%.beta$", "LayerNorm.bias")
  return name:find "^bert%." and name or "bert." .. name
end

---The `pretrained` of a model.
---@param default? string the model to use without --pretrained
---@return mf.Pretrained
return function(default)
  return {
    default = default,
    open = open,
    rename = rename,
    supplies = function(parameter)
      return parameter:find "^bert%." ~= nil
    end,
  }
end
