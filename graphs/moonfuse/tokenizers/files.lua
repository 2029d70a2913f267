-- Makes a tokenizer from a model's files, choosing among them as transformers does. The pieces are those of
-- tokenizer.json, or else of vocab.txt.
local added_token_files = require "moonfuse.tokenizers.added_token_files"
local byte_pair_files = require "moonfuse.tokenizers.byte_pair_files"
local model_files = require "moonfuse.model_files"
local text = require "moonfuse.text"
local word_piece_files = require "moonfuse.tokenizers.word_piece_files"

local get, part, require_one_of = model_files.get, model_files.part, model_files.require_one_of

local tokenizer_files = {}

---@class mf.TokenizerKind
---@field specials table<string, string> the tokens that its own class has, by their roles
---@field check fun(whole: mf.Section) refuses the stages of a tokenizer.json that are not implemented
---@field set_rule fun(tokenizer: mf.Tokenizer, files: mf.TokenizerFiles)

local END = "<|endoftext|>"
local GPT2 = {
  specials = { bos_token = END, eos_token = END, unk_token = END },
  check = byte_pair_files.check,
  set_rule = byte_pair_files.set_rule,
}

-- The two generic classes run what tokenizer.json describes. Each of the others has its own kind.
local CLASSES, KINDS =
  { "PreTrainedTokenizerFast", "TokenizersBackend" }, { GPT2Tokenizer = GPT2, GPT2TokenizerFast = GPT2 }
local GENERATING_CLASSES = { "GPT2Tokenizer", "GPT2TokenizerFast", table.unpack(CLASSES) }
for family in ("Bert ConvBert DistilBert Electra MobileBert SqueezeBert Roberta"):gmatch "%S+" do
  for _, class in ipairs { family .. "Tokenizer", family .. "TokenizerFast" } do
    CLASSES[#CLASSES + 1], KINDS[class] = class, family == "Roberta" and byte_pair_files or word_piece_files
  end
end

---@class mf.TokenizedModel
---@field config mf.Section its config.json
---@field rows integer of its table
---@field class string its tokenizer's, if no file names one
---@field generates? boolean whether it is a language model, whose tokens must spell bytes

---@param config mf.Section tokenizer_config.json
---@param model mf.TokenizedModel
---@return mf.TokenizerKind? nil if the class is generic
local function kind_of_class(config, model)
  local naming = config.fields.tokenizer_class ~= nil and config or model.config
  require_one_of(naming, "tokenizer_class", model.generates and GENERATING_CLASSES or CLASSES)
  require_one_of(config, "auto_map", { {} }) -- a class whose code comes with the model
  require_one_of(config, "do_basic_tokenize", { true })
  return KINDS[naming.fields.tokenizer_class or model.class]
end

---Where vocab.txt repeated a piece, no piece has its earlier id.
---@param vocab mf.Section
---@return string[]
local function pieces_by_id(vocab)
  local pieces, count, size = {}, 0, 0
  for piece, id in pairs(vocab.fields) do
    if type(piece) ~= "string" or math.type(id) ~= "integer" or id < 0 or id >= 2 ^ 31 or pieces[id + 1] then
      text.fail(vocab.where, "each piece must have an id of its own, from 0")
    end
    pieces[id + 1], count, size = piece, count + 1, math.max(size, id + 1)
  end
  if size > 2 * count then
    text.fail(vocab.where, ("its %d pieces have ids up to %d, so most are missing"):format(count, size - 1))
  end
  for place = 1, size do
    pieces[place] = pieces[place] or ""
  end
  return pieces
end

---@param name string
---@param read mf.ReadFile
---@return string[]
local function pieces_by_line(name, read)
  local listing, why_unknown = read "vocab.txt"
  if not listing then
    text.fail(name, why_unknown or "it has no tokenizer.json or vocab.txt: call its tokenizer's save_pretrained there")
  end
  local pieces = {}
  for line in assert(listing).text:gmatch "(.-)\n" do
    pieces[#pieces + 1] = line:match "^.*%S" or ""
  end
  return pieces
end

---The tokens before and after a text, which must be one each.
---@param processor mf.Section
---@return string, string
local function frame_of(processor)
  require_one_of(processor, "type", { "TemplateProcessing", "BertProcessing", "RobertaProcessing" }, "none")
  local first, last = part(processor, "cls").fields[1], part(processor, "sep").fields[1]
  local template = part(processor, "single")
  if #template.fields == 3 and part(template, 2).fields.Sequence then
    first, last = part(part(template, 1), "SpecialToken").fields.id, part(part(template, 3), "SpecialToken").fields.id
  end
  if type(first) ~= "string" or type(last) ~= "string" then
    text.fail(processor.where, "only a template like [CLS] $A [SEP] is implemented")
  end
  return first, last
end

---@param tokenizer mf.Tokenizer
---@param whole mf.Section
local function set_generic_specials(tokenizer, whole)
  local spellings = assert(tokenizer.spellings)
  spellings["[UNK]"] = get(part(whole, "model"), "unk_token", "string", "[UNK]")
  spellings["[CLS]"], spellings["[SEP]"] = frame_of(part(whole, "post_processor"))
end

---@param files mf.TokenizerFiles
---@return boolean
local function opens_text(files)
  local processor = part(files.whole, "post_processor")
  require_one_of(processor, "type", { "ByteLevel", "TemplateProcessing" })
  local is_in_template = part(part(processor, "single"), 1).fields.SpecialToken ~= nil
  return is_in_template or get(files.config, "add_bos_token", "boolean", false)
end

---@param name string
---@param read mf.ReadFile
---@return mf.Section
local function read_config(name, read)
  local file, why_unknown, is_offline = read "tokenizer_config.json"
  if why_unknown and not is_offline then -- or the network's state would decide how words are split
    text.fail(name, why_unknown .. "; set HF_HUB_OFFLINE=1 if the model has no such file")
  elseif why_unknown then
    text.note(name, "it is taken to have no settings for its tokenizer", why_unknown)
  end
  return model_files.parse(file) or { where = name, fields = {} }
end

---@param name string the model's
---@param read mf.ReadFile
---@param model mf.TokenizedModel
---@return mf.Tokenizer
function tokenizer_files.read(name, read, model)
  local config, rows = read_config(name, read), model.rows
  local own_kind = kind_of_class(config, model)
  local whole = model_files.parse((read "tokenizer.json"))
  if not whole and own_kind ~= word_piece_files then
    text.fail(name, "its tokenizer's class needs a tokenizer.json, which is missing: call its save_pretrained there")
  end
  local is_by_bytes = model.generates or whole and part(whole, "model").fields.merges
  local kind = own_kind or is_by_bytes and byte_pair_files or word_piece_files
  if whole then
    kind.check(whole)
  end
  local pieces = whole and pieces_by_id(part(part(whole, "model"), "vocab")) or pieces_by_line(name, read)
  local listing = whole and "tokenizer.json" or "vocab.txt"
  if #pieces == 0 or #pieces > rows then
    text.fail(name, ("its %s lists %d pieces, and its table has %d rows"):format(listing, #pieces, rows))
  end
  local tokenizer = { pieces = pieces }
  local files = { read = read, config = config, whole = whole or { where = name, fields = {} } }
  files.is_generic, files.specials = not own_kind, own_kind and own_kind.specials or {}
  kind.set_rule(tokenizer, files)
  added_token_files.add(tokenizer, files, rows)
  if model.generates then
    tokenizer.opens_text = opens_text(files)
  elseif files.is_generic then
    set_generic_specials(tokenizer, files.whole)
  end
  if #pieces < 0.9 * rows then -- some tables have a few spare rows
    text.note(name, ("its %s may be another model's"):format(listing), ("%d pieces for %d rows"):format(#pieces, rows))
  end
  return tokenizer
end

return tokenizer_files
