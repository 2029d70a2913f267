-- The task named `given`, changed so that preparing also encodes every record.
local mf = require "moonfuse"
local pretrained = require "moonfuse.encoders.files"()
local wordpiece = require "moonfuse.wordpiece"

local CONFIG = [[{"vocab_size": 48, "hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2,
  "num_hidden_layers": 2, "max_position_embeddings": 48, "type_vocab_size": 2}]]
local PIECES = ("[PAD] [unused1] [unused2] [unused3] [UNK] [CLS] [SEP] $ # . the lid ##s 台 风 减 产 "):gsub(
  " ",
  "\n"
)

local function open_encoder(files)
  return pretrained.open("encoder", function(name)
    local content = files[name] or ({ ["config.json"] = CONFIG, ["vocab.txt"] = PIECES })[name]
    return content and { name = name, text = content }
  end)
end

local function task_named(name)
  return require("moonfuse.tasks." .. name) {}
end

local function encode_all(task, records, settings)
  settings.pretrained = settings.pretrained or not task.drive and open_encoder {} or nil
  local prepared = task.prepare(records, settings)
  for _, record in ipairs(records) do
    task.encode(record, prepared.state, true)
    task.encode(record, prepared.state, false)
  end
  return prepared
end

-- A file passes if any use accepts it. Lua's own errors, which start with a place in the library, are raised.
local function try_each(uses)
  local accepted, refusal
  for _, use in ipairs(uses) do
    local ok, message = pcall(use)
    if not ok and message:find "^moonfuse" then
      error(message, 0)
    end
    accepted, refusal = accepted or ok, message
  end
  return accepted and { state = {} } or error(refusal, 0)
end

local function use_as_each_list(file)
  local uses, plain = {}, { name = "plain", text = "<unk>\na\n" }
  for _, field in ipairs { "labels", "vocab", "types" } do
    for _, name in ipairs { "sentence", "document" } do
      uses[#uses + 1] = function()
        local settings = { labels = plain, vocab = plain, types = name == "document" and plain or nil }
        settings[field] = file
        task_named(name).prepare({}, settings)
      end
    end
  end
  return try_each(uses)
end

-- The first line names the file.
local function use_in_encoder(file)
  local name, content = file.text:match "^(.-)\n(.*)"
  local files = { ["tokenizer_config.json"] = file.text:find '"merges"' and '{"tokenizer_class": "TokenizersBackend"}' }
  files[name or ""] = content
  local encoder = open_encoder(files)
  wordpiece.tokenize(encoder.tokenizer, file.text)
  task_named("marked_sentence").prepare({}, { labels = { name = "plain", text = "a\nb\n" }, pretrained = encoder })
  return { state = {} }
end

-- The file is both the configuration and the tokenizer.
local function use_in_decoder(file)
  local family = require "moonfuse.decoders.files"(file.text:find "gpt2" and "gpt2" or "llama")
  local found = family.open("decoder", function(name)
    return (name == "config.json" or name == "tokenizer.json") and { name = name, text = file.text } or nil
  end)
  return encode_all(task_named "language", { { where = "", text = file.text } }, { pretrained = found })
end

-- The first line is a text, and the others are its annotations.
local function as_brat_folder(source)
  local lines = {}
  for _, line in source.lines do
    lines[#lines + 1] = line
  end
  local files = { ["a.txt"] = (lines[1] or ""):gsub("|", "\r\n"), ["a.ann"] = table.concat(lines, "\n", 2) }
  source.files = { "a.ann", "a.txt" }
  function source.read_file(name)
    return files[name]
  end
end

-- The first line is the value of --columns.
local function with_mapping(source, settings)
  settings.columns = select(2, source.lines())
end

local given = mf.options({ given = "" }).given
local use_file = ({ lists = use_as_each_list, encoder = use_in_encoder, decoder = use_in_decoder })[given]
local arrange = ({ brat = as_brat_folder, columns = with_mapping, exports = function() end })[given]
local own = task_named((use_file or arrange) and "sentence" or given)
local task = {}
for name, member in pairs(own) do
  task[name] = member
end

function task.read(source, emit, settings)
  if arrange then
    arrange(source, settings)
  elseif given == "language" then
    settings.state = own.prepare({}, {}).state
  end
  return own.read(source, emit, settings)
end

function task.prepare(records, settings)
  if use_file then
    return use_file(settings.labels)
  elseif given == "language" then
    records = own.split_corpus(records)
  elseif given == "sentence" then -- the two share a reader
    encode_all(task_named "marked_sentence", records, settings)
  end
  return encode_all(own, records, settings)
end

return mf.model { outputs = { y = mf.iota(1) }, task = task }
