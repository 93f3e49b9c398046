-- For wrk: each connection makes at most 100 requests a second, and one in 20 is to /leak.
local sent = 0

function delay()
  return 10
end

function request()
  sent = sent + 1
  return wrk.format(nil, sent % 20 == 0 and "/leak" or "/")
end
