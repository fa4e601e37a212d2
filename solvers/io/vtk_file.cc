#include "solvers/io/vtk_file.h"

#include "solvers/io/file_writing.h"

#include <vtkAbstractArray.h>
#include <vtkBase64OutputStream.h>
#include <vtkBase64Utilities.h>
#include <vtkImageData.h>
#include <vtkInformation.h>
#include <vtkNew.h>
#include <vtkObjectFactory.h>
#include <vtkXMLImageDataWriter.h>
#include <vtkXMLUnstructuredGridWriter.h>

#include <fstream>
#include <vector>

namespace rhoflow {
namespace {

/// VTK's own stream writes four characters at a time, which takes longer than most solves.
class BlockEncoder : public vtkBase64OutputStream {
public:
  static BlockEncoder *New() { VTK_STANDARD_NEW_BODY(BlockEncoder); }

  int Write(const void *data, std::size_t length) override {
    const auto *const bytes = static_cast<const unsigned char *>(data);
    const std::size_t head = std::min<std::size_t>((3 - BufferLength) % 3, length);
    const std::size_t body = (length - head) / 3 * 3;
    vtkBase64OutputStream::Write(bytes, head);
    text.resize(body / 3 * 4);
    vtkBase64Utilities::Encode(bytes + head, body, text.data());
    Stream->write(reinterpret_cast<const char *>(text.data()), text.size());
    return vtkBase64OutputStream::Write(bytes + head + body, length - head - body);
  }

private:
  std::vector<unsigned char> text;
};

/// VTK 9.1 crashes after a write has failed, so it must not learn of that.
class QuietSink : public std::streambuf {
public:
  explicit QuietSink(std::ostream &file) : file(file) {}

protected:
  std::streamsize xsputn(const char *text, std::streamsize length) override {
    if (file && !file.write(text, length))
      error = errno;
    return length;
  }
  int overflow(int c) override {
    const char one = traits_type::to_char_type(c);
    return static_cast<int>(xsputn(&one, 1));
  }
  pos_type seekpos(pos_type position, std::ios::openmode) override { return position; }

public:
  int error = 0;

private:
  std::ostream &file;
};

template <class Base>
class StreamWriter : public Base {
public:
  static StreamWriter *New() { VTK_STANDARD_NEW_BODY(StreamWriter); }

  bool write(vtkDataSet &data, std::ostream &stream) {
    this->Stream = &stream;
    this->SetDataStream(vtkNew<BlockEncoder>());
    this->SetInputData(&data);
    // Doubles hardly compress, and trying takes long.
    this->SetCompressorTypeToNone();
    // Readers built on Expat 2.6 or later fail on VTK's default, appended data.
    this->SetDataModeToBinary();
    return this->Write() != 0;
  }

protected:
  /// VTK would go on to write the array's cached range, in the global locale.
  void WriteInlineData(vtkAbstractArray *array, vtkIndent indent) override {
    Base::WriteInlineData(array, indent);
    array->GetInformation()->Clear();
  }
};

} // namespace

void write_vtk_file(vtkDataSet &data, const std::filesystem::path &path) {
  std::ofstream file(path, std::ios::binary);
  QuietSink sink(file);
  std::ostream stream(&sink);
  stream.imbue(std::locale::classic());
  const bool is_written =
      vtkImageData::SafeDownCast(&data)
          ? vtkNew<StreamWriter<vtkXMLImageDataWriter>>()->write(data, stream)
          : vtkNew<StreamWriter<vtkXMLUnstructuredGridWriter>>()->write(data, stream);
  file.close();
  if (!file || !is_written)
    throw write_error(path, sink.error != 0 ? sink.error : errno);
}

} // namespace rhoflow
