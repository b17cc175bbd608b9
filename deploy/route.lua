-- Orthanc: send each new radiograph, and each key object (a rejection note is one), to the modality "dicom-node".
-- Orthanc tries once. If the node may be down for long, re-submit failed jobs from Orthanc's Jobs page.

local WANTED = { CR = true, DX = true, KO = true }

function OnStoredInstance(instanceId, tags, metadata, origin)
  if WANTED[tags['Modality']] and tags['ManufacturerModelName'] ~= 'dicom-node' then
    local job = { Resources = { instanceId }, Synchronous = false }
    RestApiPost('/modalities/dicom-node/store', DumpJson(job, true))
  end
end
