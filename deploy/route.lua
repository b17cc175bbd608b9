-- Orthanc: send each new radiograph, and each key object (a rejection note is one), to the modality "dicom-node".
-- What the node missed is sent again after the next image that gets through and, from Orthanc 1.11.1, at each
-- heartbeat (set LuaHeartBeatPeriod). That list does not outlive Orthanc: `dicom-node backfill --send` fills a gap.

local WANTED = { CR = true, DX = true, KO = true }
local sending, missed = {}, {}

local function send(instance)
  local request = DumpJson({ Resources = { instance }, Synchronous = false }, true)
  local job = RestApiPost('/modalities/dicom-node/store', request)
  if job then -- there is none for an instance that was deleted meanwhile
    sending[ParseJson(job)['ID']] = instance
  end
end

function OnStoredInstance(instance, tags)
  if WANTED[tags['Modality']] and tags['ManufacturerModelName'] ~= 'dicom-node' then
    send(instance)
  end
end

function OnJobFailure(job)
  if sending[job] then
    print('dicom-node did not take an instance, which will be sent again')
    table.insert(missed, sending[job])
    sending[job] = nil
  end
end

function OnJobSuccess(job)
  if sending[job] then
    sending[job] = nil
    while #missed > 0 do
      send(table.remove(missed))
    end
  end
end

function OnHeartBeat()
  if #missed > 0 and next(sending) == nil then
    send(table.remove(missed, 1))
  end
end
