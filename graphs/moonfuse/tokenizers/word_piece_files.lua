-- What a model's files say of WordPiece. For BERT's own tokenizer class the rule for text is in tokenizer_config.json,
-- and for the generic class it is in tokenizer.json.
local model_files = require "moonfuse.model_files"

local get, part, require_one_of = model_files.get, model_files.part, model_files.require_one_of

local word_piece_files = {
  specials = {
    unk_token = "[UNK]",
    sep_token = "[SEP]",
    pad_token = "[PAD]",
    cls_token = "[CLS]",
    mask_token = "[MASK]",
  },
}

---Whether a vocabulary can spell capitalised words.
---@param pieces string[]
---@return boolean
function word_piece_files.has_capitals(pieces)
  for _, piece in ipairs(pieces) do
    if piece:find "^%u%l" then
      return true
    end
  end
  return false
end

---@param whole mf.Section tokenizer.json
function word_piece_files.check(whole)
  local model = part(whole, "model")
  local has_prefix = model.fields.continuing_subword_prefix and not model.fields.merges -- the first files name no type
  require_one_of(model, "type", { "WordPiece" }, has_prefix and "WordPiece" or "none")
  require_one_of(model, "continuing_subword_prefix", { "##" })
  require_one_of(part(whole, "normalizer"), "type", { "BertNormalizer" }, "none")
  require_one_of(part(whole, "normalizer"), "clean_text", { true })
  require_one_of(part(whole, "pre_tokenizer"), "type", { "BertPreTokenizer" }, "none")
end

---Unless do_lower_case is given, tokenizer.json says, and then the pieces: those with capitals are for cased text.
---@param tokenizer mf.Tokenizer
---@param files mf.TokenizerFiles
function word_piece_files.set_rule(tokenizer, files)
  local nothing = { where = files.config.where, fields = {} }
  local config = files.is_generic and nothing or files.config
  local normalizer = config.fields.do_lower_case == nil and part(files.whole, "normalizer") or nothing
  local function setting(key, normalizer_key, default)
    return get(config, key, "boolean", get(normalizer, normalizer_key, "boolean", default))
  end
  tokenizer.word_pieces, tokenizer.full_lower_case = #tokenizer.pieces, true
  tokenizer.lower_case = setting("do_lower_case", "lowercase", not word_piece_files.has_capitals(tokenizer.pieces))
  tokenizer.strip_accents = setting("strip_accents", "strip_accents", tokenizer.lower_case)
  tokenizer.split_chinese = setting("tokenize_chinese_chars", "handle_chinese_chars", true)
  if files.is_generic then
    tokenizer.longest_word = get(part(files.whole, "model"), "max_input_chars_per_word", "number")
  end
end

return word_piece_files
