-- Sends the requests in a file in turn. Each is preceded by its length in ten digits, and @@ID@@ in it
-- becomes an id that is new after every `repeats` requests.
local requests, sent, repeats, prefix = {}, 0, 1, ""

function init(arguments)
  local file = io.open(arguments[1], "rb")
  repeats, prefix = tonumber(arguments[2]), arguments[3]
  for length in function() return file:read(10) end do
    local text = file:read(tonumber(length))
    local from, to = text:find("@@ID@@", 1, true)
    requests[#requests + 1] = from and { text:sub(1, from - 1), text:sub(to + 1) } or { text }
  end
end

function request()
  local parts = requests[sent % #requests + 1]
  local number = math.floor(sent / repeats)
  sent = sent + 1
  if not parts[2] then return parts[1] end
  -- Scrambled, because real ids do not arrive in the order of an index.
  return parts[1] .. bit.tohex(number * 40503 % 65536 * 65536 + number % 65521) .. prefix .. number .. parts[2]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format("RESULT %d %d %d %d %d %d %d", summary.requests, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout, summary.duration,
    latency:percentile(50), latency:percentile(99), latency.max))
end
