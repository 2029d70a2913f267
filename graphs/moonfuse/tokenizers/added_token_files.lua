-- Finds a tokenizer's added and special tokens, which transformers has kept in four files over the years.
--
-- If tokenizer_config.json has an `added_tokens_decoder`, that lists them. Otherwise added_tokens.json and then
-- tokenizer.json do, and special_tokens_map.json names the special ones, over the names in tokenizer_config.json.
local check = require "moonfuse.check"
local model_files = require "moonfuse.model_files"
local text = require "moonfuse.text"

local get, part = model_files.get, model_files.part

local added_token_files = {}

---@class mf.TokenizerFiles
---@field read mf.ReadFile
---@field config mf.Section tokenizer_config.json
---@field whole mf.Section tokenizer.json
---@field is_generic boolean whether the tokenizer's class is
---@field specials table<string, string> the tokens that the class has, by their roles

---@class mf.ListedToken: mf.AddedToken
---@field where string
---@field special boolean
---@field has_role? boolean

local ROLES = { "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token" }
-- What tasks call the tokens of these roles, however a vocabulary spells them.
local NAMES =
  { unk_token = "[UNK]", sep_token = "[SEP]", pad_token = "[PAD]", cls_token = "[CLS]", mask_token = "[MASK]" }

---A token is written as its text, or as an object with its flags.
---@param section mf.Section
---@param key string|integer
---@param special boolean unless it says
---@return mf.ListedToken
local function token_at(section, key, special)
  local value = section.fields[key]
  local entry = type(value) == "string" and { where = section.where, fields = { content = value } }
    or part(section, key)
  special = get(entry, "special", "boolean", special)
  return {
    where = section.where,
    text = get(entry, "content", "string") or text.fail(entry.where, "a token has no content"),
    special = special,
    normalized = get(entry, "normalized", "boolean", not special),
    single_word = get(entry, "single_word", "boolean") or nil,
    lstrip = get(entry, "lstrip", "boolean") or nil,
    rstrip = get(entry, "rstrip", "boolean") or nil,
  }
end

---@param numbered table<integer, mf.ListedToken>
---@param token mf.ListedToken
---@param id any
local function put(numbered, token, id)
  if math.type(id) ~= "integer" or id < 0 then
    text.fail(token.where, ("the id of %s is not a whole number"):format(text.to_json(token.text)))
  end
  token.id, numbered[id] = id, token
end

---@param files mf.TokenizerFiles
---@param special mf.ListedToken[]
---@return table<integer, mf.ListedToken> by their ids
local function read_older_list(files, special)
  local numbered, is_special = {}, {}
  for _, token in ipairs(special) do
    is_special[token.text] = true
  end
  local listing = model_files.parse((files.read "added_tokens.json"))
  for content, id in pairs(listing and listing.fields or {}) do
    put(
      numbered,
      token_at({ where = assert(listing).where, fields = { content } }, 1, is_special[content] or false),
      id
    )
  end
  return numbered
end

---The tokens that the files give ids, in the order of those.
---@param files mf.TokenizerFiles
---@param special mf.ListedToken[]
---@return mf.ListedToken[]
local function list_numbered(files, special)
  local has_decoder = files.config.fields.added_tokens_decoder ~= nil
  local numbered = has_decoder and {} or read_older_list(files, special)
  local list, decoder = part(files.whole, "added_tokens"), part(files.config, "added_tokens_decoder")
  for at = 1, (files.is_generic or not has_decoder) and #list.fields or 0 do
    put(numbered, token_at(list, at, false), part(list, at).fields.id)
  end
  for id in pairs(decoder.fields) do
    put(numbered, token_at(decoder, id, false), tonumber(id))
  end
  local tokens = {}
  for _, token in pairs(numbered) do
    tokens[#tokens + 1] = token
  end
  table.sort(tokens, function(a, b)
    return a.id < b.id
  end)
  return tokens
end

---@param tokens mf.ListedToken[]
---@param names mf.Section
local function list_extra(tokens, names)
  local list = part(names, names.fields.extra_special_tokens and "extra_special_tokens" or "additional_special_tokens")
  for _, key in ipairs(list.fields[1] ~= nil and {} or check.keys(list.fields)) do
    tokens[#tokens + 1] = token_at(list, key, true)
  end
  for at = 1, #list.fields do
    tokens[#tokens + 1] = token_at(list, at, true)
  end
end

---@param files mf.TokenizerFiles
---@return mf.ListedToken[]
---@return table<string, string> spellings of those such as [CLS]
local function list_special(files)
  local config, tokens, spellings = files.config, {}, {}
  local map = config.fields.added_tokens_decoder == nil and model_files.parse((files.read "special_tokens_map.json"))
  local usual = { where = config.where, fields = files.specials }
  for _, role in ipairs(ROLES) do
    local names = map and map.fields[role] ~= nil and map or config.fields[role] ~= nil and config or usual
    if names.fields[role] ~= nil then
      local token = token_at(names, role, true)
      tokens[#tokens + 1], token.has_role = token, true
      if NAMES[role] then
        spellings[NAMES[role]] = token.text
      end
    end
  end
  list_extra(tokens, config)
  list_extra(tokens, map or usual)
  return tokens, spellings
end

---Gives a token that is not among the pieces the next row of the table.
---@param pieces string[]
---@param token mf.ListedToken
---@param rows integer
---@return integer id
local function append(pieces, token, rows)
  local id, shown = #pieces, text.to_json(token.text)
  if token.id and token.id ~= id then
    text.fail(
      token.where,
      ("the added token %s has the id %d, and the next free one is %d"):format(shown, token.id, id)
    )
  elseif id >= rows then
    local cause = "the added token %s has no row among the table's %d: call the model's "
      .. "resize_token_embeddings(len(tokenizer)), and save it again"
    text.fail(token.where, cause:format(shown, rows))
  end
  pieces[id + 1] = token.text
  return id
end

---Sets a tokenizer's `added` and `spellings`, and lengthens its `pieces`. A token such as [MASK] that has no id
---anywhere stays plain text, since no row was trained for it.
---@param tokenizer mf.Tokenizer
---@param files mf.TokenizerFiles
---@param rows integer of the model's table
function added_token_files.add(tokenizer, files, rows)
  local special, spellings = list_special(files)
  local tokens, pieces, ids, added, seen = list_numbered(files, special), tokenizer.pieces, {}, {}, { [""] = true }
  for place, piece in ipairs(pieces) do
    ids[piece] = place - 1
  end
  local splits_special = get(files.config, "split_special_tokens", "boolean", false)
  for _, token in ipairs(table.move(special, 1, #special, #tokens + 1, tokens)) do
    if not seen[token.text] and (ids[token.text] or not token.has_role) then
      local id = ids[token.text] or append(pieces, token, rows)
      local is_matched = not (token.special and splits_special)
      seen[token.text], token.id, token.where, token.special, token.has_role = true, id, nil, nil, nil
      added[#added + 1] = is_matched and token or nil
    end
  end
  tokenizer.added, tokenizer.spellings = added, spellings
end

return added_token_files
