-- Word vectors from an encoder's embedding table, for --vectors. The host reads the tensor that `rename` calls "table".
local check = require "moonfuse.check"
local files = require "moonfuse.encoders.files"()
local wordpiece = require "moonfuse.wordpiece"

---The corpus's words and then the model's own, with the rows of each one's pieces.
---@param encoding mf.Encoding
---@param wanted table<string, true>
---@return string[] words
---@return integer[][] rows
local function list_rows(encoding, wanted)
  local tokenizer, words, rows = encoding.tokenizer, {}, {}
  local unknown = wordpiece.find(tokenizer, "[UNK]")
  for _, word in ipairs(check.keys(wanted)) do
    local ids = wordpiece.tokenize(tokenizer, " " .. word)
    if ids[1] and ids[1] ~= unknown then
      words[#words + 1], rows[#words + 1] = word, ids
    end
  end
  for id, piece in ipairs(tokenizer.pieces) do
    local word = tokenizer.merges and (piece:match "^Ġ(%w+)$" or "") or piece -- in BPE, Ġ is the space before a word
    if word ~= "" then
      words[#words + 1], rows[#words + 1] = word, { id - 1 }
    end
  end
  return words, rows
end

return {
  open = files.open,
  list_rows = list_rows,
  rename = function(name, saved)
    local kind = (files.rename(name, saved) or ""):match "^bert%.embeddings%.(%l+)_embeddings%.weight$"
    return (kind == "word" or kind == "tok") and "table" or nil
  end,
}
